"""AMBER (Wang et al., 2023): descriptions of 1,004 photos, and yes-or-no questions about them."""
