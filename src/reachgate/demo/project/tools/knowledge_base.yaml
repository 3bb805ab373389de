tool:
  name: knowledge_base
  owner: support
  adapter: knowledge
  root: ./knowledge
