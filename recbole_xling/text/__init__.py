"""The cross-domain extension (translations d'' and neighbours d'), and subword vectors."""
