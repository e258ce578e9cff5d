"""From the files of a row to a site: one grid, the touching glaciers, screened radar, and other dates."""
