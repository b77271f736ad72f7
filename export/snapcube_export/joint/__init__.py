"""Learning an array's height maps and filters along with its network (Shi et al., section 3)."""
