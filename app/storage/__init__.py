"""Tables, the commit log, blobs and the job queue. Only this package knows SQL and S3."""
