from tfdefect.startup import start_tensorflow

start_tensorflow()
