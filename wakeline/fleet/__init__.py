"""Runs tasks on several machines. Temporal schedules them, and PostgreSQL holds their logs."""
