"""Centrelines, cross sections and the ice-free terrain at their ends."""
