"""All that is special to small models: short prompts, grammars, and one plain question at a time."""
