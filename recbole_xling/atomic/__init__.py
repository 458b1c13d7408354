"""Creates, finds and reads converted directories of RecBole atomic files."""
