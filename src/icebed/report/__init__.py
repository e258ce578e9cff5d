"""Pages, figures and the products that come with them."""
