secrets:
  KEY: {hosts: [a.example, "*.b.example:8443"], headers: [X-Key], from_file: /a}
  B: {hosts: c.example}
network:
  ca_file: /b
  rules: [{host: a.example, methods: [get], paths: ["/v1/*", "/a/%7e/*/../b"]}]
