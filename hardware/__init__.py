"""Chips, their integer arithmetic, the program format, engines and costs. Knows no torch."""
