"""The records of builtins, the standard library, random streams and libraries of the host."""

from graphsafe.knowledge.records import read

_BUILTINS = """
names | traits
* | unknown
isinstance callable super type slice getattr | pure blind impure_to_fix
dict | pure blind on_containers impure_to_fix
int float range | pure converted
len | pure converted on_containers
abs | pure converted finite_slope
pow | pure converted impure_to_fix
round | pure
min max | pure stacks
sum any all | pure stacks impure_to_fix
list tuple | pure on_containers
zip enumerate reversed | pure on_containers impure_to_fix
sorted map filter set frozenset bool divmod str repr format hasattr ord chr bytes issubclass | pure impure_to_fix
iter | pure on_containers impure_to_fix
next | unknown on_containers
*Error Exception id hash | pure blind impure_to_fix
print | shows
"""

# A function of `math` without a template takes that of its namesake in NumPy.
_STANDARD = """
names | dtype | template | traits
math.* | float | | pure
math.is* | bool | | pure
math.floor | int | tf.floor($x) | pure
math.ceil | int | tf.math.ceil($x) | pure
math.trunc | int | $x | pure
time.time | float | tf.timestamp() | clock
time.perf_counter time.monotonic time.process_time time.time_ns | | | clock
datetime.datetime.now datetime.datetime.utcnow | | | clock foreign
os.path.join os.path.basename os.path.dirname | text | | pure impure_to_fix family=path
os.path.splitext os.path.split | pair | | pure impure_to_fix family=path
"""

# A `*size` parameter takes every argument as one dimension.
_DRAWS = """
names | parameters | dtype | family | traits
random.random | | float | uniform | random
random.uniform | low high | float | uniform | random
random.gauss random.normalvariate | loc scale | float | normal | random
random.randint | low high | int | inclusive | random
random.randrange | low high | int | integer | random
random.choice | a | int | choice | random
random.betavariate | a b | float | beta | random
np.random.random np.random.random_sample np.random.ranf | size | float | uniform | random
np.random.rand | *size | float | uniform | random
np.random.uniform | low high size | float | uniform | random
np.random.randn | *size | float | normal | random
np.random.standard_normal | size | float | normal | random
np.random.normal | loc scale size | float | normal | random
np.random.randint np.random.integers | low high size | int | integer | random
np.random.choice | a size replace p | int | choice | random
np.random.permutation | a | int | permutation | random
np.random.beta | a b size | float | beta | random
np.random.exponential | scale size | float | exponential | random
np.random.binomial | n p size | int | binomial | random
np.random.poisson | lam size | int | poisson | random
"""

_WITHOUT_RULES = """
names | traits
* | unknown foreign
random.* np.random.* | random
random.Random random.SystemRandom np.random.RandomState np.random.default_rng np.random.Generator | random family=generator
random.seed random.getstate random.setstate np.random.seed np.random.get_state np.random.set_state \
np.random.spawn np.random.SeedSequence np.random.PCG64 np.random.MT19937 np.random.Philox | random family=seeding
operator.setitem operator.delitem operator.i* heapq.* bisect.insort* | mutates foreign
operator.is_ operator.is_not operator.index operator.invert operator.itemgetter | pure impure_to_fix
random.*.* np.random.*.* time.* os.path.* | unknown
operator.* itertools.* functools.* collections.* string.* typing.* copy.* os.path.split* | pure impure_to_fix
einops.* functools.partial* collections.OrderedDict* typing.cast | pure impure_to_fix blind
re.* | pure impure_to_fix host
os.path.exists os.path.isfile os.path.getsize | files host
logging.* warnings.* absl.logging.* loguru.* | shows foreign
cv2.* PIL.* scipy.* skimage.* sklearn.* librosa.* soundfile.* imageio.* matplotlib.pyplot.* \
nibabel.* pydicom.* h5py.* tifffile.* rasterio.* nltk.* pd.read_* pd.DataFrame* pd.Series* \
json.load* pickle.load* wave.open pathlib.Path* torch.tensor* torch.from_numpy glob.glob* \
statistics.* os.listdir | unknown host foreign
"""

RECORDS = read(_BUILTINS, "builtins.") + read(_STANDARD) + read(_WITHOUT_RULES)
RECORDS += read(_DRAWS, keywords={"mu": "loc", "sigma": "scale", "x": "a", "seq": "a"})
