# Short names for the everyday commands. CMakeLists.txt is the build; scripts/ does the rest.

BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang-14
PEERS ?= $(BUILD)/peers
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WERROR ?= $(if $(filter true,$(CI)),ON,OFF)
export BUILD PEERS JOBS
# With paths from the root, the copies that install-check builds have the same objects.
export CCACHE_BASEDIR ?= $(CURDIR)
comma := ,

ifneq ($(wildcard $(BUILD)/CMakeLists.txt)$(if $(BUILD),,empty),)
$(error BUILD must name a folder for build products, not the source tree)
endif

# $(call cmake_build,FOLDER,BUILD TYPE,OPTIONS[,--target NAME]). This make's own flags stay out of the
# inner one.
define cmake_build
@CMAKE_C_COMPILER_LAUNCHER=$${CMAKE_C_COMPILER_LAUNCHER-$$(command -v ccache)} \
  cmake -S . -B $(1) -DCMAKE_BUILD_TYPE=$(2) -DCMAKE_TARGET_MESSAGES=OFF \
  -DTYCHO_BUILD_SPECS=ON $(3) >/dev/null
@MAKEFLAGS=--no-print-directory cmake --build $(1) --parallel $(JOBS) $(4)
endef

.PHONY: all install install-check run generated test test-gpu test-neon test-avx512 sanitize \
  sanitize-threads stress coverage faults fuzz conformance interop lint format bench clean help
.NOTPARALLEL:

all: ## build the tycho command and the Lua module (the default)
	@scripts/setup build
	$(call cmake_build,$(BUILD),Release,-DTYCHO_WERROR=$(WERROR))

install: all ## install in PREFIX
	@cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))" >/dev/null
	@echo "installed in $(PREFIX)"

install-check: setup-install ## install by each route in a temporary folder, and use the result
	@TYCHO_WERROR=$(WERROR) scripts/install-check $(ARGS)

run: $(if $(DATA),,setup-data) all ## train on Fashion-MNIST; DATA=folder if you have it
	$(BUILD)/tycho samples/fashion_mlp.lua $(if $(DATA),"$(patsubst ~/%,$(HOME)/%,$(DATA))")

test: setup-test all ## run the specs; ARGS goes to busted
	@scripts/test --exclude-tags=gpu $(ARGS)

test-gpu: setup-test all ## run the specs of devices on OpenCL, and compile their kernels with NVRTC
	@scripts/$@ $(ARGS)

test-neon: setup-test ## run the kernels' specs for 64-bit ARM, under qemu-user
	@scripts/$@ $(ARGS)

test-avx512: setup-test ## run the kernels' specs on emulated AVX-512
	@scripts/$@ $(ARGS)

sanitize: setup-test ## run the specs under the address and undefined-behaviour sanitizers
	$(call cmake_build,$(BUILD)/$@,RelWithDebInfo,-DTYCHO_SANITIZE=address$(comma)undefined)
	@BUILD=$(BUILD)/$@ scripts/test --sanitized --exclude-tags=slow,rss,gpu,device $(ARGS)

sanitize-threads: setup-test ## run the specs tagged #threads under the thread sanitizer
	$(call cmake_build,$(BUILD)/$@,RelWithDebInfo,-DTYCHO_SANITIZE=thread)
	@BUILD=$(BUILD)/$@ scripts/test --sanitized --tags=threads --exclude-tags=slow,rss,gpu,device $(ARGS)

stress: setup-test all ## run many random programs, kills, a soak and each limit; ARGS names some of them
	@export TYCHO_BIN=$(BUILD)/tycho XDG_CACHE_HOME="$(abspath $(BUILD))/cache"; status=0; \
	for job in $(or $(ARGS),limits kills soak random); do \
	  $(BUILD)/tycho scripts/stress/$$job.lua || status=1; \
	done; \
	exit $$status

coverage: setup-test setup-coverage ## give the share of the C's lines that the specs run
	$(call cmake_build,$(BUILD)/$@,RelWithDebInfo,"-DCMAKE_C_FLAGS=--coverage -fprofile-update=atomic")
	@BUILD=$(BUILD)/$@ scripts/$@ $(ARGS)

faults: setup-test all ## fail each allocation in turn, and misuse each function; ARGS=n takes 1 in n
	@status=0; for sweep in memory misuse; do scripts/faults $$sweep $(ARGS) || status=1; done; exit $$status

fuzz: setup-fuzz ## fuzz each parser for five minutes; ARGS="--seconds=60 csv onnx" chooses
	$(call cmake_build,$(BUILD)/$@,RelWithDebInfo,-DCMAKE_C_COMPILER=$(CLANG) -DTYCHO_FUZZ=ON \
	  -DTYCHO_SANITIZE=address$(comma)undefined,--target fuzzer)
	@scripts/fuzz $(ARGS)

conformance: all ## run ONNX's operator tests, from the folder ONNX_TESTS
	$(if $(ONNX_TESTS),,$(error name the folder of ONNX's tests: make conformance ONNX_TESTS=folder))
	@$(BUILD)/tycho scripts/conformance.lua "$(patsubst ~/%,$(HOME)/%,$(ONNX_TESTS))" $(ARGS)

interop: all setup-interop ## check files and models against NumPy, ONNX Runtime, transformers and timm
	@passed=0 failed=0; \
	for check in scripts/interop/*.py; do \
	  echo "== $$check"; \
	  if $(PEERS)/bin/python $$check --tycho $(BUILD)/tycho; \
	  then passed=$$((passed + 1)); else failed=$$((failed + 1)); echo "FAIL  $$check"; fi; \
	done; \
	echo "interop: $$passed passed, $$failed failed"; \
	[ $$failed = 0 ]

lint: all ## check layout, includes and types, and run the static analysers
	@scripts/lint $(ARGS)

generated: all ## write the files that come from the op table and the help entries again
	@scripts/generate

format: ## lay out the C and the Lua
	@scripts/lint --format $(ARGS)

bench: all setup-bench ## time against PyTorch, JAX and ONNX Runtime; ARGS=--help lists the options
	@$(PEERS)/bin/python bench/compare.py --tycho $(BUILD)/tycho $(ARGS)

clean: ## remove what was built; the peers' virtual environment stays
	@for dir in $(BUILD)/sanitize $(BUILD)/sanitize-threads $(BUILD)/fuzz $(BUILD)/coverage $(BUILD); do \
	  [ -f $$dir/CMakeCache.txt ] || continue; \
	  find $$dir -mindepth 1 -maxdepth 1 ! -name peers -exec rm -rf {} +; \
	  rmdir $$dir 2>/dev/null || true; \
	done

help: ## list the targets
	@awk -F ':.* ## ' '/^[a-z-]+:.* ## / { printf "make %-17s %s\n", $$1, $$2 }' Makefile
	@echo
	@echo 'BUILD=folder   where to build (build)'
	@echo 'PREFIX=folder  where to install (/usr/local)'
	@echo 'JOBS=n         how many compilers or spec files to run at once (one a core)'
	@echo 'WERROR=ON      make warnings errors (on when CI=true)'
	@echo 'PEERS=folder   the virtual environment of the peers (BUILD/peers)'
	@echo 'CLANG=command  the compiler of make fuzz (clang-14)'
	@echo 'SKIP_SETUP=1   install nothing'

setup-%:
	@scripts/setup $*
