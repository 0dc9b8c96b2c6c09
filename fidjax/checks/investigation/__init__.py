"""The one driver of questions: sum them by cell, search, judge the winners, test them, and merge those of one story."""
