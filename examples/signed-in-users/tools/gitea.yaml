tool:
  name: gitea
  owner: platform
  adapter: http
  config:
    url: ${env:GITEA_URL}/api/v1
    login:
      type: per_user
      issuer: ${env:GITEA_URL}
      client_id: ${env:GITEA_CLIENT_ID}
      client_secret: ${env:GITEA_CLIENT_SECRET}
      scope: [read:user, read:repository]
  operations:
    repositories:
      description: List the user's repositories.
      action: read
      path: /user/repos
      trim: {fields: [full_name]}
