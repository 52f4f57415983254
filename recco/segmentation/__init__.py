"""The statistics of who likes what: clusters, lift, stability and profiles. Nothing here draws."""
