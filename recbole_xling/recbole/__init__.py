"""Adapts our data and models to RecBole's interfaces, and patches RecBole."""
