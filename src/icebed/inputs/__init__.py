"""Reading what users bring, and putting it on one metric grid."""
