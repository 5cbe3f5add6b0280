"""Listeners and renderers that show or store a run: terminal, JSON, JUnit, GitHub and Allure. They decide nothing."""
