# Nothing watches the measurement.
{}
