"""Ways to show figures: CSV, offline HTML and terminal plots. Users' text stays text in all of them."""
