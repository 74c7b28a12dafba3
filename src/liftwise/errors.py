"""The one exception that bad input raises."""


class InputError(ValueError):
    """The data or the options cannot be analysed as given.

    The message names the cause and the fix. It writes an option as `name`, or with a value as
    `name=value`, which the command line respells as --name.
    """
