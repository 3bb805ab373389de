"""nginx on loopback: it adds TLS, and sends each request to the next of several servers."""

import contextlib
import socket
import subprocess

from tests.support import eventually, program

CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  {temporary}
  upstream gateways {{ {servers} }}
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate cert.pem;
    ssl_certificate_key key.pem;
    location / {{ proxy_pass http://gateways; }}
  }}
}}
"""
CERTIFICATE = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def tls_proxy(folder, port, servers):
    """It passes on neither the host nor the scheme, so only `settings.server.url` tells them."""
    nginx = program("nginx", "apt install nginx-light", "/usr/sbin")
    files = "-keyout", "key.pem", "-out", "cert.pem"
    words = [program("openssl", "apt install openssl"), *CERTIFICATE.split(), *files]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    config = CONFIG.format(
        port=port,
        temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
        servers=" ".join(f"server {each.url.removeprefix('http://')};" for each in servers),
    )
    (folder / "nginx.conf").write_text(config)
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: _is_listening(port) or process.poll() is not None)
            assert process.poll() is None
            yield
        finally:
            process.terminate()
