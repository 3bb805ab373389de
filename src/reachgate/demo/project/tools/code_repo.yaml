tool:
  name: code_repo
  owner: code-platform
  adapter: git
  config:
    repos: {order-service: ./order-service}
    default_branch: main
