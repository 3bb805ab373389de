tool:
  name: sales
  owner: platform
  adapter: sql
  config:
    url: ${env:SALES_DATABASE}
    dialect: postgresql
    row_filters: {deals: "seller = :user.id"}
