"""The node. docs/architecture.md says what each package here holds, and which it may import."""
