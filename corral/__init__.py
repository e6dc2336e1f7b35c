"""The library behind every flow and command. It never imports Prefect."""
