"""Builders, readers and references for the tests. They spell the formats out afresh and do not use the product's."""
