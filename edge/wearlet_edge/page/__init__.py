"""The wearer's page and the HTTP API under it. See docs/page.md."""
