# Folders in which the model may write without asking, as absolute paths.
projects:
  - /home/me/project

# Each pattern below is matched, in lower case, against every part of a path.
secrets: [".env", ".env.*", ".ssh", ".gnupg", ".aws", ".kube", ".netrc", ".npmrc", ".pypirc", ".git-credentials", "*.pem", "*.key", "*.p12", "id_rsa*", "id_ed25519*"]
harmless: [".env.example", ".env.sample"]

# Writing to these makes code run, or changes which servers a client starts.
live: [".git", ".github", ".husky", ".vscode", ".cursor", ".claude", ".mcp.json", ".envrc", ".bashrc", ".zshrc", ".profile"]
