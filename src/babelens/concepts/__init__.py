"""The built-in vocabulary: language-neutral concepts, and their names."""
