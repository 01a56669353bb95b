"""What agents are told without asking: beacons, notices and the brief."""
