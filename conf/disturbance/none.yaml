# Nothing is started beside the point.
{}
