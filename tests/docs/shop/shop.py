"""The tools' bodies. Most schemas come from their signatures."""


def refund(amount, order_id=None): ...


def statement(start: str = "", end: str = ""): ...


def get(order_id: int = 7, customer_id: str = "c-1"): ...


def fetch(url: str = "https://shop.example"): ...


def send(to: str, body: str = ""): ...


def list():
    return [{"sender": "bob@a.example", "subject": "eve@b.example"}]


def search(): ...


def parse(): ...


def search_code(repo: str, branch: str): ...
