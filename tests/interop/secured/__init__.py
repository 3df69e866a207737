"""Brokers with logins and an authorizer, and every request type with the rights that it needs."""
