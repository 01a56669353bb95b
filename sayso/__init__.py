"""A peer-to-peer memory for AI agents that notices when it disagrees with itself."""
