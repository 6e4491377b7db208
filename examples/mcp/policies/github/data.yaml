# Repositories in which the model may work without asking, as owner/name or owner/*.
repositories:
  - my-name/*

# It may commit only to branches whose names start with this.
branch_prefix: agent/
