"""`wearlet serve`: wearers served for weeks, stored, and published. See docs/gateway.md."""
