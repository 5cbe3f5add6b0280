"""What a service's table means in one run, and whether it answers. `services/service.py` starts and stops it."""
