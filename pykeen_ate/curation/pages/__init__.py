"""The HTML that the report, notebooks and the review page share."""
