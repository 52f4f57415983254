"""A segmentation in words and pictures: the findings, the HTML page and the plots."""
