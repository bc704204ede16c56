"""The text and sliders of each lesson. Each module defines ``LESSON``."""
