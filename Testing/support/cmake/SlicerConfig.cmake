# Stands in for a Slicer build tree. It lays the listed files out as a built extension has them, and runs the module's
# tests on that copy. It does not package.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(CTest)

set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/Nothing.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
set(STAND_IN_MODULES ${CMAKE_BINARY_DIR}/qt-scripted-modules)
set(STAND_IN_SLICER ${Python3_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/../run_module.py)

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MODULE_SCRIPTS} ${MODULE_RESOURCES})
    configure_file(${file} ${STAND_IN_MODULES}/${file} COPYONLY)
  endforeach()
  if(MODULE_WITH_GENERIC_TESTS)
    add_test(NAME py_${MODULE_NAME}_opens COMMAND ${STAND_IN_SLICER} open ${STAND_IN_MODULES}/${MODULE_NAME}.py)
  endif()
endfunction()

function(slicer_add_python_unittest)
  cmake_parse_arguments(TEST "" "SCRIPT" "" ${ARGN})
  get_filename_component(name ${TEST_SCRIPT} NAME_WE)
  add_test(NAME py_${name} COMMAND ${STAND_IN_SLICER} test ${STAND_IN_MODULES}/${TEST_SCRIPT})
endfunction()
