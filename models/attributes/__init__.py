"""Predicting node attributes from embeddings, after Sola Espinosa (2022)."""
