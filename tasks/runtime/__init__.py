"""What the stages and flows share, and all that they ask of Prefect."""
