"""The engine's process: its pipe, its requests, and which listeners hear of a step."""
