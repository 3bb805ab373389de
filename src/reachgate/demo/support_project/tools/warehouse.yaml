# Its database is missing on purpose, to show an upstream that is down.
tool:
  name: warehouse
  owner: support
  adapter: sql
  config: {url: "sqlite:///warehouse.db"}
  operations:
    stock:
      description: Count what is in stock.
      sql: SELECT amount FROM stock WHERE item = :item
