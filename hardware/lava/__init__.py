"""The one corner of kgc that imports Lava, which needs Python 3.10."""
