names: [bird, dog]
