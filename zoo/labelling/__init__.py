"""From folders and videos to a data set. Only `boxes` and `layouts` know what is being labelled."""
