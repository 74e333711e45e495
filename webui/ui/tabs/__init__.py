"""The page's tabs, and the parts that they are built of."""
