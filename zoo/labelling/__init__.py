"""From folders and videos to a data set. Only `boxes` knows what is being labelled."""
