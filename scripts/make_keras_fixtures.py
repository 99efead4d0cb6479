"""Write tests/fixtures/keras, in an environment with tensorflow, keras and tf2onnx.

python scripts/make_keras_fixtures.py WINDOWS.npz FOLDER

The .npz has `windows` as [window, 128, 6] and `targets`, for three classes of the packaged recordings.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

data, folder = np.load(sys.argv[1]), Path(sys.argv[2])
windows, targets = data["windows"], data["targets"]
keras.utils.set_random_seed(0)


def trained(first_layers, last_layer, inputs, wanted, loss):
    """Return a small network that has learnt the windows."""
    middle = [
        layers.Conv1D(8, 7, strides=4, activation="relu"),
        layers.BatchNormalization(momentum=0.8),
        layers.GlobalAveragePooling1D(),
        layers.Dense(12, activation="relu"),
    ]
    model = keras.Sequential([keras.Input(inputs.shape[1:]), *first_layers, *middle, last_layer])
    model.compile(keras.optimizers.Adam(0.01), loss)
    model.fit(inputs, wanted, epochs=8, verbose=0)
    return model


def write_tflite(name, model, int8_inputs=None, **settings):
    """Convert a model; with `int8_inputs` wholly to integers, as for a microcontroller."""
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if int8_inputs is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([own[None]] for own in int8_inputs[::5])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    for key, value in settings.items():
        setattr(converter.target_spec, key, value)
    (folder / name).write_bytes(converter.convert())


by_index = "sparse_categorical_crossentropy"
model = trained([], layers.Dense(3, "softmax"), windows, targets, by_index)
write_tflite("float.tflite", model)
model.export(str(folder / "float.onnx"), format="onnx", verbose=False)

flat = windows.reshape(len(windows), -1)
model = trained([layers.Reshape((128, 6))], layers.Dense(3, "softmax"), flat, targets, by_index)
write_tflite("flat_int8.tflite", model, flat)

model = trained([], layers.Dense(1, "sigmoid"), windows, targets == 1, "binary_crossentropy")
write_tflite("sigmoid.tflite", model)

model = trained([], layers.Dense(1), windows, windows[:, :, 4].std(axis=1), "mse")
write_tflite("regressor_int8.tflite", model, windows)

with_erf = layers.Lambda(tf.math.erf)
model = keras.Sequential([keras.Input((128, 6)), with_erf, layers.GlobalAveragePooling1D()])
with_tensorflow = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
write_tflite("needs_tensorflow.tflite", model, supported_ops=with_tensorflow)
